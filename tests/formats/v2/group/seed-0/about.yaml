version: 1
starts:
- time: '2026-12-25T18:22:27+00:00'
  command: run.py -e FrozenLake-v1 -m 2 -n g -c 1 -t 2 --set rollout=4 --set epochs=1 --set hidden=2 --set video_seconds=0
  info: null
  frames: 0
  device: cpu
  threads: 1
  system: Linux
  packages:
    python: 3.11.7
    troupe: 0.1.0
    torch: 2.13.0+cpu
    numpy: 2.4.6
    gymnasium: 1.4.0
