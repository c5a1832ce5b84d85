"""A user's MuJoCo task. Its camera `front` sees 10 pixels to the metre in the plane y = 0."""

import mujoco
import numpy as np
from gymnasium import spaces
from gymnasium.envs.mujoco import MujocoEnv

WIDTH, HEIGHT = 120, 80
XML = """
<mujoco>
  <visual><quality shadowsize="256"/><headlight ambient=".5 .5 .5"/></visual>
  <worldbody>
    <light pos="0 0 9"/>
    <geom type="plane" size="9 9 1" pos="0 0 -3"/>
    <camera name="front" pos="0 -4 0" xyaxes="1 0 0 0 0 1" fovy="90"/>
    <camera name="back" pos="0 4 0" xyaxes="-1 0 0 0 0 1" fovy="90"/>
    <site name="flag" pos="0 0 2" size=".3" rgba="0 1 0 1"/>
    <body><joint name="x" type="slide" axis="1 0 0"/><geom name="ball" size=".3" rgba="0 0 1 1"/>
      {more}
    </body>
    <body mocap="true" pos="-2 0 0"><geom size=".3" rgba="1 0 0 1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
  <actuator><motor joint="x" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


class Stage(MujocoEnv):
    """A blue ball, a red mocap goal that a reset moves to x = 2, and a green site."""

    def __init__(self, more="", **options):
        self.metadata = {"render_modes": ["human", "rgb_array", "depth_array"]}
        self.xml = XML.format(more=more)
        options = {"width": WIDTH, "height": HEIGHT, **options}
        super().__init__(__file__, 25, spaces.Box(-np.inf, np.inf, (1,), float), **options)

    def _initialize_simulation(self):
        model = mujoco.MjModel.from_xml_string(self.xml)
        return model, mujoco.MjData(model)

    def reset_model(self):
        self.data.mocap_pos[0] = 2, 0, 0
        return self.move_ball(0)

    def step(self, action):
        return self.move_ball(self.data.qpos[0] + action[0]), 0.0, False, False, {}

    def move_ball(self, x):
        self.set_state(np.array([x], float), self.init_qvel)
        return self.data.qpos.copy()
