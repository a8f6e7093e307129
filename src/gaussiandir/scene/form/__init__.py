"""What the panels are made of. It is written for PythonQt and Qt 5.15, where a widget's properties are attributes."""
