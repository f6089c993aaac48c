"""Event types, their Avro schemas and the codec between the two."""
