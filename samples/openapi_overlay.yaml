overlay: 1.0.0
info: {title: The shop for an agent, version: "1"}
actions:
  - target: $.paths['/customers/{customer}/orders'].post
    update:
      description: Ask the customer before you order.
  - target: $.paths['/customers']
    remove: true
