"""The module's panel. It is written for PythonQt and Qt 5.15, where a widget's properties are attributes."""
