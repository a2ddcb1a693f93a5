"""The files in an agent's state folder. They outlive the agent, for its restart."""

MODEL_FILE = "model.safetensors"  # the newest averaged model that the guards let pass
REFUSALS_FILE = "refusals.jsonl"
READY_FILE = "trainer.ready"
