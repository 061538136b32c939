openapi: 3.0.3
info:
  title: Light API
  version: "1"
  description: The lights of a small house.
paths:
  /Light:
    get:
      operationId: get_all_lights
      summary: List all lights, each with its id, name and current state.
      responses:
        "200":
          description: All lights.
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/Light"
  /Light/{id}:
    post:
      operationId: change_light_state
      summary: Change one light. What is left out stays as it is.
      parameters:
        - name: id
          in: path
          required: true
          description: The light's id.
          schema:
            type: integer
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Change"
      responses:
        "200":
          description: The light after the change.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Light"
        "400":
          $ref: "#/components/responses/Error"
        "404":
          $ref: "#/components/responses/Error"
components:
  schemas:
    Light:
      type: object
      required: [id, name, isOn, hexColor, brightness]
      properties:
        id:
          type: integer
        name:
          type: string
        isOn:
          type: boolean
        hexColor:
          type: string
        brightness:
          type: integer
    Change:
      type: object
      additionalProperties: false
      properties:
        isOn:
          type: boolean
          description: Whether the light is on.
        hexColor:
          type: string
          pattern: "^#[0-9A-Fa-f]{6}$"
          description: "The color, as #RRGGBB."
        brightness:
          type: integer
          minimum: 0
          maximum: 100
          description: The brightness in percent.
  responses:
    Error:
      description: The request was refused.
      content:
        application/json:
          schema:
            type: object
            properties:
              error:
                type: string
