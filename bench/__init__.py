"""hone beside BOLT on the workloads. README.md says what is measured, and how."""
