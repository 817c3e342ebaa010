"""[store]: how much is kept."""

from typing import Self

from pydantic import ByteSize, Field, model_validator

from offnorm.agent.config.fields import Duration, Table, duration


class StoreConfig(Table):
    keep_samples: Duration = duration("90d")
    """How much watched plant time to keep the samples of. A unit's last 30,000 samples and 80
    batches stay longer, because training needs them."""
    keep_alarms: Duration = duration("3650d")
    """How long to keep alarms and the journal."""
    max_size: ByteSize = Field(default="2GB", ge=2_000_000)  # type: ignore[assignment]
    """The most that the database may hold. The largest unit gives up its oldest samples."""

    @model_validator(mode="after")
    def _alarms_outlive_samples(self) -> Self:
        if self.keep_alarms < self.keep_samples:
            raise ValueError("keep_alarms must be at least keep_samples")
        return self
