"""What people read: the wording, the report, a model's card, charts and colours."""
