"""Small robots whose dimensions are known."""

from pathlib import Path

import numpy as np

import envs

BENT = 0.5  # radians at the hip
HEIGHT = 0.4 * np.cos(BENT) + 0.02
PLAIN = {"push": 0, "observation_noise": 0, "randomize": {}}
BRIEF = "-c 4 --max-step 20 --set video_seconds=0 --set eval_episodes=1"
FLOOR = '<geom type="plane" size="1 1 1"/>'
ACTUATORS = {
    "position": '<position joint="{}" kp="40" kv="1"/>',
    "motor": '<motor joint="{}" gear="10" ctrlrange="-2 2"/>',
}
LEG = """
<body name="{name} thigh" pos="{x} {y} 0">
  <joint name="{name} hip" range="-1.5 1.5"/><geom fromto="0 0 0 0 0 -0.2"/>
  <body name="{name}" pos="0 0 -0.2">
    <joint name="{name} knee" range="-2.5 0"/><geom fromto="0 0 0 0 0 -0.12"/>
    <geom name="{name} foot" type="sphere" size="0.02" pos="0 0 -0.2"/>
  </body>
</body>"""


def robot(folder, pairs=2, actuator="position", scenery=FLOOR, key="home", start="0 0 1 1 0 0 0"):
    """Its legs are L0, R0, L1... from the front. `start` is the keyframe up to their joints."""
    xs = np.linspace(0.2, -0.2, pairs) * (pairs > 1)
    legs = {f"{side}{n}": (x, y) for n, x in enumerate(xs) for side, y in (("L", 0.1), ("R", -0.1))}
    joints = [f"{name} {joint}" for name in legs for joint in ("hip", "knee")]
    pose = f"{start} {f'{BENT} {-2 * BENT} ' * len(legs)}"
    (path := Path(folder) / "scene.xml").write_text(f"""
<mujoco>
  <compiler angle="radian"/><option timestep="0.004"/>
  <default><joint axis="0 1 0" armature="0.01"/><geom type="capsule" size="0.01"/></default>
  <worldbody>
    {scenery}
    <body name="trunk" pos="0 0 1">
      <freejoint/><geom type="box" size="0.2 0.07 0.03" mass="4"/>
      {"".join(LEG.format(name=name, x=x, y=y) for name, (x, y) in legs.items())}
    </body>
  </worldbody>
  <actuator>{"".join(map(ACTUATORS[actuator].format, joints))}</actuator>
  {f'<keyframe><key name="{key}" qpos="{pose}"/></keyframe>' if key else ""}
</mujoco>""")
    return path


def make(path, copies=1, **settings):
    env = envs.make(path, copies, env_kwargs=PLAIN | settings)
    env.reset()
    return env


def play(env, ticks, seed=0):
    """Everything that random actions lead to, as lists."""
    random, spec, played = np.random.default_rng(seed), env.specs["agent"], []
    for _ in range(ticks):
        actions = random.uniform(spec.low, spec.high, (env.sim.copies, len(spec.low)))
        step = env.step({"agent": actions.astype(np.float32)})["agent"]
        arrays = step.slots, step.rewards, step.terminated, *step.observations.values()
        played.append([array.tolist() for array in arrays])
    return played, env.statistics()
