"""One planner a kernel family: from a job and a device's facts to launches."""
