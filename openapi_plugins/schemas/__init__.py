"""The JSON Schemas of a document: merged, shown to the model, and checked against."""
