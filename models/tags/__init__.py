"""Tags as plants have them: `survey` recognises each kind, and `kinds` makes it fit to watch."""
