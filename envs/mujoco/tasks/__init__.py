"""Running a `MujocoTask` as an environment."""
