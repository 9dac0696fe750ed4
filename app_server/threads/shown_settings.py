"""A thread's settings, as clients are shown them."""

from typing import Any

from app_server.settings import Settings
from protocol.policy import ActivePermissionProfile, CollaborationMode, ModeSettings
from protocol.threads import ThreadSettings, ThreadSettingsUpdatedNotification


def settings_updated(thread_id: str, settings: Settings) -> ThreadSettingsUpdatedNotification:
    shown = ThreadSettings(
        **settings_in_force(settings),
        effort=settings.effort,
        summary=settings.summary,
        sandbox_policy=settings.sandbox,
        collaboration_mode=collaboration_mode(settings),
    )
    return ThreadSettingsUpdatedNotification(thread_id=thread_id, thread_settings=shown)


def settings_in_force(settings: Settings) -> dict[str, Any]:
    profile = settings.permission_profile
    return {
        "cwd": str(settings.cwd),
        "model": settings.model,
        "model_provider": settings.provider,
        "service_tier": settings.service_tier,
        "approval_policy": settings.approval_policy,
        "approvals_reviewer": settings.reviewer,
        "active_permission_profile": ActivePermissionProfile(id=profile) if profile else None,
    }


def collaboration_mode(settings: Settings) -> CollaborationMode:
    chosen = ModeSettings(
        model=settings.model,
        reasoning_effort=settings.effort,
        developer_instructions=settings.mode_instructions,
    )
    return CollaborationMode(mode=settings.mode, settings=chosen)
