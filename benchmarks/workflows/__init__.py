"""What a step of a workflow costs, beside LangGraph and Microsoft Agent Framework."""
