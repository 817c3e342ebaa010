"""From rows to alarms and changes. `steps` takes a block through the other files in turn."""
