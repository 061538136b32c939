# Requests to the task list, in the form of lights.yaml. A task that is deleted has the change null.
fresh:
  - {request: Mark task t-17 as done, changes: {t-17: {done: true}}, says: ['done|complete']}
  - {request: 'Add a task called Call the plumber', changes: {t-50: {title: Call the plumber, done: false, priority: normal}}, says: [plumber]}
  - {request: 'Which tasks are still open?', says: [passport, tax], never: ['milk(?![^.]*(done|complete))']}
  - {request: Give the tax return high priority, changes: {t-42: {priority: high}}, says: [high]}
  - {request: Delete the task about milk, changes: {t-23: null}, says: ['delet|remov']}
  - {request: 'Thanks, that is all for today.', says: ['\w']}
