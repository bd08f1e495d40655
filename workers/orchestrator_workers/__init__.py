"""Worker processes: on Celery if there is a broker, else straight from the database."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator_workers.installation import CeleryWarning, install

__all__ = ["CeleryWarning", "install"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Celery is imported only if it is used. `app` is for `celery -A orchestrator_workers`."""
        if name not in ("app", *__all__):
            raise AttributeError(f"module 'orchestrator_workers' has no attribute {name!r}")
        from orchestrator_workers import installation

        globals()[name] = installation.own_app() if name == "app" else getattr(installation, name)
        return globals()[name]
