name: cucumber
source: >-
  Least length and greatest diameter: US No. 1 field cucumber (USDA grades, as quoted by
  fooduniversity.com). Greatest length: European greenhouse cucumber (UF/IFAS CV268). Bow of class I:
  the cucumber marketing standard, as quoted by leafconagro.com. Its least mass: the smallest
  calibre listed by tridge.com. Density: an estimate, so weigh a crate.

# Model class: its stage, or null if the class says nothing about the stage.
classes: {cucumber: null}
# Classes that the model confuses with this crop. They are reported, and never picked.
lookalikes: [bitter_gourd]

length_m: {min: 0.152, max: 0.36}
diameter_m: {min: 0.0, max: 0.06}

density_kg_m3: 950
# A fruit gets the first grade whose limits it meets. Grades do not decide whether it is picked.
grades:
  - {name: I, max_bow: 0.1, min_mass_kg: 0.2}
  - {name: small, max_bow: 0.1}
  - {name: crooked}
