# The audit paper's caps, with five seeds, and the generalization paper's whole grid.
seeds: 5
caps:
  benign: 80000
  attack: 40000
map_flows: 10000
training:
  batch_size: 1024
grid:
  volumes: [0.1, 0.5, 1, 6, 11, 16, 21, 26, 31, 35, 40, 45, 50]
  damage: [0, 5, 10, 15, 20]
  repeat_all: true
alarm:
  side: {seeds: 2}
cause:
  probe_flows: 2000
  rerun_seeds: 3
