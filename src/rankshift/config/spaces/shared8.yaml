# The eight classes that Kvasir-Capsule, CV2024 and Galar have in common.
classes:
  Angioectasia: [Angiectasia]
  Bleeding: [Blood - fresh, Blood]
  Erosion: []
  Erythema: [Erythematous]
  Foreign Body: [Foreign Bodies]
  Lymphangiectasia: []
  Normal: [Normal clean mucosa]
  Ulcer: []
ignore:
  - Ampulla of Vater
  - Blood - hematin
  - Ileocecal valve
  - Ileo-cecal valve
  - Polyp
  - Pylorus
  - Reduced mucosal view
  - Worms
