slicerMacroBuildScriptedModule(
  NAME DenseDeformModule
  SCRIPTS DenseDeformModule.py
  )
