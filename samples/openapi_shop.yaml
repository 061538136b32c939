# A document for the OpenAPI samples and docs. No such server exists.
openapi: 3.1.0
info: {title: Shop, version: "1"}
servers:
  - url: https://{region}.shop.example/v1
    variables:
      region: {default: eu, enum: [eu, us]}
security:
  - apiKey: []
  - oauth: [orders]
paths:
  /customers/{customer}/orders:
    parameters:
      - {name: customer, in: path, required: true, schema: {type: string}}
    get:
      operationId: listOrders
      tags: [orders]
      summary: List a customer's orders, the newest first.
      parameters:
        - {name: status, in: query, schema: {type: string}}
    post:
      operationId: createOrder
      tags: [orders]
      summary: Order an item.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [item]
              properties:
                item: {type: string}
                count: {type: integer, minimum: 1}
                address:
                  type: object
                  properties:
                    city: {type: string}
  /orders/{id}/invoice:
    parameters:
      - {name: id, in: path, required: true, schema: {type: integer}}
    get:
      operationId: getInvoice
      tags: [invoices]
      summary: Download an order's invoice.
    put:
      operationId: putInvoice
      tags: [invoices]
      summary: Replace an order's invoice.
      requestBody:
        content:
          application/pdf: {}
  /customers:
    delete:
      operationId: deleteCustomers
      tags: [admin]
components:
  securitySchemes:
    apiKey: {type: apiKey, in: header, name: X-Api-Key}
    oauth:
      type: oauth2
      flows:
        clientCredentials: {tokenUrl: /token, scopes: {orders: Read and place orders}}
