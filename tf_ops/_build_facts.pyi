from typing import Any

limits: dict[str, int]

def build_info() -> dict[str, Any]: ...
