"""Ask about a picture.

Run it with a file, such as: python samples/images.py photo.jpg
"""

import argparse

from agent_pipeline import Agent, Image

parser = argparse.ArgumentParser(description="Ask about a picture.")
parser.add_argument("path")
picture = Image.from_path(parser.parse_args().path)

print(Agent("openai:gpt-6.2-sol").run_sync(["What is in this picture?", picture]).text)
