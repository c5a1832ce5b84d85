# The rows of docs/results/algorithms.md. Each trains with the task's preset and any `flags`.
# `published` has figures of Tianshou, then of RL Zoo.
ppo/Swimmer-v5: {published: [67, 282]}
ppo/Reacher-v5: {published: [-4.1]}
ppo/InvertedPendulum-v5: {}

trpo/Hopper-v5: {seeds: 3, published: [2046, 3618]}
trpo/HalfCheetah-v5: {seeds: 3, published: [4471, 1785]}
trpo/Walker2d-v5: {seeds: 3, published: [3827, 4933]}
trpo/Ant-v5: {seeds: 3, published: [2867, 4982]}
trpo/Swimmer-v5: {published: [41, 366]}
trpo/Reacher-v5: {published: [-5.1]}
trpo/InvertedPendulum-v5: {}

npg/Hopper-v5: {published: [1915]}
npg/HalfCheetah-v5: {published: [3485]}
npg/Walker2d-v5: {published: [2503]}
npg/Ant-v5: {published: [2358]}
npg/InvertedPendulum-v5: {}

vpg/Hopper-v5: {published: [396]}
vpg/HalfCheetah-v5: {published: [884]}
vpg/Walker2d-v5: {published: [412]}
vpg/Ant-v5: {}
vpg/InvertedPendulum-v5: {}

a2c/CartPole-v1: {seeds: 2, flags: --train-frame 3e5}
a2c/HalfCheetah-v5: {seeds: 2, flags: --train-frame 2e6}
vmpo/CartPole-v1: {seeds: 2, flags: --train-frame 3e5}
vmpo/HalfCheetah-v5: {seeds: 2, flags: --train-frame 2e6}

ppo/CartPole-v1: {}
ppo/Acrobot-v1: {flags: --train-frame 3e5}  # this and the next are experts for imitation.py
ppo/LunarLander-v3: {}
ppo/BipedalWalker-v3/long run:
  episodes: 1000
  flags: --config-file benchmarks/bipedal.yaml
  test_flags: -e benchmarks/bipedal.py:CountFalls
ppo/Humanoid-v5/long run: {episodes: 100, flags: --config-file benchmarks/humanoid.yaml}
ppo/HumanoidStandup-v5: {}
ppo/CarRacing-v3: {episodes: 100}
ppo/CarRacing-v3/long run:
  episodes: 100
  skipped_seeds: 2
  flags: -e benchmarks/racing.py:on_road --config-file benchmarks/racing.yaml
  test_flags: -e CarRacing-v3

ppo/walker: {episodes: 100}
ppo/walker-curved: {episodes: 100, flags: --load walker}

ppo/maze/with curiosity:
  seeds: 5
  flags: -e benchmarks/maze.py:Maze --config-file benchmarks/maze.yaml
ppo/maze/without:
  seeds: 5
  flags: -e benchmarks/maze.py:Maze --config-file benchmarks/maze.yaml --set curiosity=0

qs/CliffWalking-v1: {seeds: 2, flags: --train-frame 1e5}
dqn/CartPole-v1: {seeds: 2, flags: --train-frame 1e5}
ddqn/CartPole-v1: {seeds: 2, flags: --train-frame 1e5}
dddqn/CartPole-v1: {seeds: 2, flags: --train-frame 1e5}
bootstrappeddqn/CartPole-v1: {seeds: 2, flags: --train-frame 1e5}
sql/CartPole-v1: {seeds: 2, flags: --train-frame 1e5}
maxsqn/CartPole-v1: {seeds: 2, flags: --train-frame 1e5}
c51/CartPole-v1: {seeds: 2, flags: --train-frame 1e5}
qrdqn/CartPole-v1: {seeds: 2, flags: --train-frame 1e5}
iqn/CartPole-v1: {seeds: 2, flags: --train-frame 1e5}
rainbow/CartPole-v1: {seeds: 2, flags: --train-frame 1e5}
apex/CartPole-v1: {seeds: 2, flags: --train-frame 1e5}
dqn/LunarLander-v3: &lander {flags: --train-frame 5e5}
ddqn/LunarLander-v3: *lander
dddqn/LunarLander-v3: *lander
bootstrappeddqn/LunarLander-v3: *lander
sql/LunarLander-v3: *lander
maxsqn/LunarLander-v3: *lander
c51/LunarLander-v3: *lander
qrdqn/LunarLander-v3: *lander
iqn/LunarLander-v3: *lander
rainbow/LunarLander-v3: *lander
apex/LunarLander-v3: *lander

ac/Pendulum-v1: {seeds: 2, flags: --train-frame 1e5}
dpg/Pendulum-v1: {seeds: 2, flags: --train-frame 1e5}
ddpg/Pendulum-v1: {seeds: 2, flags: --train-frame 3e4}
pd_ddpg/Pendulum-v1: {seeds: 2, flags: --train-frame 3e4}
td3/Pendulum-v1: {seeds: 2, flags: --train-frame 3e4}
sac/Pendulum-v1: {seeds: 2, flags: --train-frame 3e4}
sac_v/Pendulum-v1: {seeds: 2, flags: --train-frame 3e4}
tac/Pendulum-v1: {seeds: 2, flags: --train-frame 3e4}
td3/HalfCheetah-v5: {flags: --train-frame 1.5e5}
sac/HalfCheetah-v5: {flags: --train-frame 1.5e5}
xqc/Walker2d-v5: {seeds: 3, flags: --train-frame 1e5}
xqc/Humanoid-v5: {seeds: 3, flags: --train-frame 1e5}
td7/HalfCheetah-v5: &td7 {flags: --train-frame 3e5 --set precision=bf16}
td7/Walker2d-v5: *td7
sac/stand_in: {flags: --train-frame 1e5}
curl/Pendulum/from pixels:
  flags: &pixels -e benchmarks/pixels.py:Pendulum --config-file benchmarks/pixels.yaml
sac/Pendulum/from pixels: {flags: *pixels}

a2c/HalfCheetah-v5/at equal steps: &early {seeds: 3, flags: --train-frame 3e5}
acktr/HalfCheetah-v5/at equal steps: *early
acer/HalfCheetah-v5/at equal steps: *early
apex/T-maze: &tmaze
  seeds: 3
  episodes: 400
  flags: -e benchmarks/tmaze.py:TMaze --train-frame 2e4
r2d2/T-maze: *tmaze
darqn/Catch:
  episodes: 200
  flags: >
    -e benchmarks/catch.py:Catch --train-frame 1e5
    --set env_kwargs.cells=12 --set env_kwargs.block=1 --set env_kwargs.stack=1

ma_dpg/speaker-listener: &listener
  seeds: 2
  episodes: 400
  flags: -e mpe2.simple_speaker_listener_v4:parallel_env --train-frame 1e5
ma_ddpg/speaker-listener: *listener
ma_td3/speaker-listener: *listener
ddpg/speaker-listener: *listener
poca/spread: &spread
  episodes: 400
  flags: -e mpe2.simple_spread_v4:parallel_env
ppo/spread: *spread

oc/rooms: &rooms
  seeds: 2
  episodes: 200
  flags: -e benchmarks/rooms.py:Rooms --config-file benchmarks/rooms.yaml
aoc/rooms: *rooms
ppoc/rooms: *rooms
ioc/rooms: *rooms
oc/CartPole-v1: &pole {seeds: 2}
aoc/CartPole-v1: *pole
ppoc/CartPole-v1: *pole
ioc/CartPole-v1: *pole
hiro/bend: &bend
  seeds: 2
  episodes: 100
  flags: -e benchmarks/bend.py:Bend --config-file benchmarks/bend.yaml
  test_flags: --set env_kwargs.test=true
td3/bend: *bend
