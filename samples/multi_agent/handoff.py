"""A triage agent hands the customer over to a specialist, who also takes the next turn.

To try another model, name it: python samples/multi_agent/handoff.py local:
"""

import sys

from agent_pipeline import Agent, Team

model = sys.argv[1] if len(sys.argv) > 1 else "openai:gpt-6.2-sol"


def refund(order: int) -> str:
    """Pay back what the customer paid twice for an order."""
    return f"Order {order} is refunded. The money arrives in 3 days."


triage = Agent(model, name="triage", instructions="Do not answer yourself. Transfer the customer to a specialist.")
billing = Agent(
    model,
    name="billing",
    description="Handles charges, invoices and refunds.",
    instructions="You work in billing. If a customer was charged twice, call refund for the order.",
    tools=[refund],
)
support = Agent(
    model,
    name="support",
    description="Helps with products that do not work.",
    instructions="You work in technical support.",
)
team = Team([triage, billing, support])

for text in ("I was charged twice for order 7.", "When will I have the money?"):
    response = team.run_sync(text, session="ada-1", user="ada")
    print(f"{response.author}: {response.text}")
