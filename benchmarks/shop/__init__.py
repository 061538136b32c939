"""The errand of the failover benchmark: an agent, its workers, and the service that plays the model and the shop."""
