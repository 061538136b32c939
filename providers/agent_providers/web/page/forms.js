// A form for a JSON Schema. Each field is `{element, read}`, and `read` gives `undefined` for a field left empty.

const DEEPEST_FIELD = 5;

/** `value` fills the form. Where the schema says nothing, the value's own type decides on the field. */
const formFor = (schema, value, label) => fieldFor(schema, { root: schema, value, label, isRequired: true, depth: 0 });

function fieldFor(given, place) {
  const schema = resolved(given, place.root);
  const value = place.value === undefined && !place.isEditing ? schema.default : place.value;
  place = { ...place, value, label: schema.label ?? place.label, isEditing: place.isEditing || isObject(place.value) };
  const type = schema.type ?? (schema.properties ? "object" : schema.anyOf ? "any" : typeOf(value));
  const fits = value == null || typeOf(value) === (type === "integer" ? "number" : type);
  const kind = !fits || place.depth > DEEPEST_FIELD ? jsonField : schema.enum ? choiceField : FIELDS[type];
  const field = (kind ?? jsonField)(schema, { ...place, isRequired: place.isRequired && !schema.isNullable });
  const empty = schema.isNullable && (place.isRequired || place.value !== undefined) ? null : undefined;
  return { element: field.element, read: () => field.read() ?? (place.value === null ? null : empty) };
}

const typeOf = (value) =>
  value == null ? "any" : Array.isArray(value) ? "array" : JSON.isRawJSON?.(value) ? "number" : typeof value;

/** The schema without `$ref`, and with "this or null" as `isNullable`. */
function resolved(given, root, hops = 0) {
  const { $ref, title, ...schema } = isObject(given) && hops < 20 ? given : {};
  if (title && !hops && !$ref && given !== root) schema.label = title; // That of a definition names a type.
  if ($ref) {
    const target = $ref
      .split("/")
      .slice(1)
      .reduce((node, key) => node?.[key], root);
    return { ...resolved(target, root, hops + 1), ...schema };
  }
  const { anyOf, oneOf, allOf, ...rest } = schema;
  const types = Array.isArray(schema.type) && schema.type.map((type) => ({ ...rest, type }));
  const options = anyOf ?? oneOf ?? allOf ?? types;
  if (!options) return "const" in schema ? { ...schema, enum: [schema.const] } : schema;
  const others = options.filter((option) => option.type !== "null");
  const isNullable = others.length < options.length;
  if (others.length === 1) return { ...rest, ...resolved(others[0], root, hops + 1), isNullable };
  return { ...rest, type: undefined, anyOf: others, isNullable };
}

function labelled(control, schema, { label, isRequired }, read) {
  control.required = isRequired;
  const name = el("span", {}, label, !isRequired && el("small", {}, " (optional)"));
  return {
    element: el("label.field", {}, name, control, schema.description && el("small", {}, schema.description)),
    read,
  };
}

function textField(schema, place) {
  const value = place.value ?? "";
  const type = { date: "date", email: "email" }[schema.format];
  const control = type && !value ? el("input", { type }) : el("textarea", { rows: 1, value });
  const shown = control.value; // A text area changes line endings, which must not count as an edit.
  const read = () =>
    control.value === shown ? (place.value ?? undefined) : control.value || (place.isRequired ? "" : undefined);
  return labelled(control, schema, { ...place, isRequired: place.isRequired && place.value !== "" }, read);
}

function numberField(schema, place) {
  const control = el("input", { type: "number", step: "any", value: place.value == null ? "" : asText(place.value) });
  Object.assign(control, { min: schema.minimum ?? "", max: schema.maximum ?? "" });
  if (schema.type === "integer" && !JSON.isRawJSON?.(place.value)) control.step = 1;
  const exact = (text) => (/^-?[1-9]\d*$/.test(text) ? parseJson(text) : Number(text));
  return labelled(control, schema, place, () => (control.value ? exact(control.value) : undefined));
}

function choiceField(schema, place, names = schema.enum.map(asText)) {
  const control = el(
    "select",
    {},
    new Option("", ""),
    names.map((name, index) => new Option(name, index)),
  );
  control.selectedIndex = 1 + schema.enum.findIndex((option) => JSON.stringify(option) === JSON.stringify(place.value));
  return labelled(control, schema, place, () => schema.enum[control.selectedIndex - 1]);
}

const booleanField = (schema, place) => choiceField({ ...schema, enum: [true, false] }, place, ["Yes", "No"]);

/** For what no other field fits. Words that are not JSON count as a string, unless the schema rules that out. */
function jsonField(schema, place) {
  const value = place.value === undefined ? "" : JSON.stringify(place.value, null, 2);
  const control = el("textarea.json", { rows: 1, value, spellcheck: false });
  const takesText = (schema.anyOf ?? [schema]).some(({ type, $ref }) => type === "string" || !(type || $ref));
  const read = () => {
    try {
      return control.value.trim() ? parseJson(control.value) : undefined;
    } catch {
      if (takesText) return control.value;
      throw new Error(`${place.label} must be written as JSON, such as {"name": "value"} or ["one", "two"].`);
    }
  };
  return labelled(control, schema, place, read);
}

function group(schema, { label, depth }, ...children) {
  if (!depth) return el("div.fields", {}, ...children);
  return el(
    "fieldset.fields",
    {},
    el("legend", {}, label),
    schema.description && el("small", {}, schema.description),
    ...children,
  );
}

function objectField(schema, place) {
  const { properties = {}, required = [] } = schema;
  const names = [...new Set([...Object.keys(properties), ...Object.keys(place.value ?? {})])];
  if (!names.length || (schema.type && !schema.properties)) return jsonField(schema, place);
  if (!place.isRequired && place.value == null) return addedOnRequest(schema, place);
  const fields = names.map((name) => {
    const value = Object.hasOwn(place.value ?? {}, name) ? place.value[name] : undefined;
    const known = { label: inWords(name), value, isRequired: required.includes(name), depth: place.depth + 1 };
    return fieldFor(properties[name], { ...place, ...known });
  });
  const read = () =>
    Object.fromEntries(
      names.map((name, index) => [name, fields[index].read()]).filter(([, value]) => value !== undefined),
    );
  return {
    element: group(
      schema,
      place,
      fields.map((field) => field.element),
    ),
    read,
  };
}

/** An optional object, whose own required fields must not block a form that leaves it out. */
function addedOnRequest(schema, place) {
  const items = { ...schema, isNullable: false };
  const field = arrayField({ items, maxItems: 1 }, { ...place, value: undefined });
  return { element: field.element, read: () => field.read()?.[0] };
}

function arrayField(schema, place) {
  if (schema.prefixItems) return jsonField(schema, place);
  const fields = new Set();
  const rows = el("div.fields");
  const add = button("", "Add", () => addRow().querySelector("input, select, textarea")?.focus());
  const addRow = (value) => {
    const label = schema.maxItems === 1 ? place.label : `Item ${rows.children.length + 1}`;
    const field = fieldFor(schema.items, { ...place, value, label, isRequired: true, depth: place.depth + 1 });
    const remove = () => {
      fields.delete(field);
      row.remove();
      add.hidden = false;
      add.focus();
    };
    const row = el("div.row", {}, field.element, iconButton("cross", `Remove ${label}`, remove));
    add.hidden = fields.add(field).size >= schema.maxItems;
    return rows.appendChild(row);
  };
  for (const value of place.value ?? []) addRow(value);
  const read = () =>
    fields.size || place.isRequired || place.value ? [...fields].map((field) => field.read()) : undefined;
  return { element: group(schema, place, rows, add), read };
}

const FIELDS = {
  string: textField,
  number: numberField,
  integer: numberField,
  boolean: booleanField,
  object: objectField,
  array: arrayField,
};
