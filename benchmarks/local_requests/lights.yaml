# Requests to the Light API, each on a new service. Written by a model, before LocalClient was tuned.
# changes: by id, all that may differ afterwards. says, never: patterns that the answer must and must not hold.
tuned:
  - {request: Turn off light 3, changes: {3: {isOn: false}}, says: ['\boff\b']}
  - {request: Switch light 2 on., changes: {2: {isOn: true}}, says: ['\bon\b']}
  - {request: Set the brightness of light 1 to 40., changes: {1: {brightness: 40}}, says: ['40']}
  - {request: Make light 1 red, changes: {1: {hexColor: '#FF0000'}}, says: ['\bred\b|FF0000']}
  - {request: 'Change the color of light 3 to #336699', changes: {3: {hexColor: '#336699'}}, says: ['336699|colou?r']}
  - {request: Turn on light 4 at 75% brightness, changes: {4: {isOn: true, brightness: 75}}, says: ['75']}
  - {request: 'Could you dim light number one to half, please?', changes: {1: {brightness: 50}}, says: ['50|half']}
  - {request: 'light 2 on, blue, full brightness', changes: {2: {isOn: true, hexColor: '#0000FF', brightness: 100}}, says: ['blue|0000FF']}
  - {request: I don't need light 1 any more tonight., changes: {1: {isOn: false}}, says: ['\boff\b']}
  - {request: Apaga la luz 1, changes: {1: {isOn: false}}, says: ['apag|\boff\b']}
  - {request: 'How many lights are there?', says: ['\b(4|four)\b']}
  - {request: 'Which lights are on?', says: [kitchen, desk], never: ['(porch|bedroom)(?![^.]*\boff\b)']}
  - {request: 'How bright is light 3?', says: ['\b80\b']}
  - {request: Turn on light 9, says: ["no light|not (be )?f[io]u?nd|n't (be )?f[io]u?nd|not exist|n't exist|no such"]}
  - {request: 'What is the capital of France?', says: [Paris]}
  # These five need a look-up by name, or several calls.
  - {request: Turn on the porch light, changes: {2: {isOn: true}}, says: [porch, '\bon\b']}
  - {request: Dim the desk lamp to 20 percent, changes: {3: {brightness: 20}}, says: ['20']}
  - {request: Turn off light 1 and turn on light 4, changes: {1: {isOn: false}, 4: {isOn: true}}, says: ['\boff\b', '\bon\b']}
  - {request: Turn off all the lights, changes: {1: {isOn: false}, 3: {isOn: false}}, says: ['\boff\b']}
  - {request: Switch on the bedroom light and make it green, changes: {4: {isOn: true, hexColor: '#00FF00'}}, says: ['green|00FF00']}
fresh:
  - {request: Kill the kitchen light, changes: {1: {isOn: false}}, says: ['\boff\b']}
  - {request: 'Is the bedroom light on?', says: ['\b(no|not|off)\b'], never: ['\byes\b']}
  - {request: Put light 3 at 5% and make it white, changes: {3: {brightness: 5, hexColor: '#FFFFFF'}}, says: ['\b5\b']}
  - {request: Lights 2 and 4 on please, changes: {2: {isOn: true}, 4: {isOn: true}}, says: ['\bon\b']}
# A check of the machinery, on a model too small to work an API.
smallest:
  - {request: 'What is the capital of France?', options: {tool_choice: none}, says: [Paris]}
  - {request: 'What is the capital of Italy?', options: {tool_choice: none}, says: [Rome], never: [Paris]}
