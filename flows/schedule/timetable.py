"""When a schedule fires."""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import available_timezones

from pipeline.errors import BadSettings


@dataclass(frozen=True)
class Timetable:
    cron: str
    timezone: str

    def __post_init__(self) -> None:
        if self.timezone not in available_timezones() | {"UTC"}:
            raise BadSettings(f"--timezone: {self.timezone!r} is not known. Give a name such as Europe/Zurich or UTC.")

    def next_run(self) -> datetime:
        """Refuses a cron that has none. This imports Prefect, since its reading of a cron is what counts."""
        from prefect.server.schemas.schedules import CronSchedule

        try:
            return asyncio.run(CronSchedule(cron=self.cron, timezone=self.timezone).get_dates(n=1))[0]
        except (ValueError, IndexError) as error:
            raise BadSettings(
                f"--cron: {self.cron!r} names no time. Give minute, hour, day, month and weekday, in quotes: "
                "'0 3 * * *' is daily at 3:00."
            ) from error
