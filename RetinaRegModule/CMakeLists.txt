slicerMacroBuildScriptedModule(
  NAME RetinaRegModule
  SCRIPTS RetinaRegModule.py
  )
