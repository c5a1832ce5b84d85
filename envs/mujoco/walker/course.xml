<mujoco model="walker">
  <!-- Softer contacts, or the implicitfast integrator, let feet sink and skate. -->
  <option timestep="0.016666666666666666" integrator="discrete">
    <flag island="disable"/>
  </option>
  <default>
    <geom solref="0.01 1" friction="1"/>
  </default>
  <asset>
    <texture name="turf" type="2d" builtin="checker" rgb1="0.62 0.72 0.56" rgb2="0.55 0.66 0.5" width="64" height="64"/>
    <material name="turf" texture="turf" texrepeat="80 40" specular="0"/>
    <material name="costume" rgba="0.85 0.35 0.25 1" specular="0.1"/>
    <material name="skin" rgba="0.93 0.88 0.8 1" specular="0.1"/>
    <material name="shoe" rgba="0.2 0.2 0.24 1" specular="0.1"/>
  </asset>
  <worldbody>
    <geom name="ground" type="plane" pos="50 0 0" size="80 40 1" material="turf" contype="0" conaffinity="1"/>
    <geom name="finish" type="capsule" fromto="100 -40 1.3 100 40 1.3" size="0.04" rgba="0.9 0.2 0.2 1" contype="0" conaffinity="0"/>
  </worldbody>
</mujoco>
