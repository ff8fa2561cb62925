"""Drawing a threat's parameters (placement, conditions), then rendering them (paste)."""
