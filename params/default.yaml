# The everyday size. A setting that a file leaves out keeps its default; the report's
# "Settings" page and `nids-report --list-settings` list them all.
caps:
  benign: 6000
  attack: 3000
alpha: 0.1
