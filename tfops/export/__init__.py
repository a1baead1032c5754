"""Exports a model, and proves that every form of it gives the same answers.

from tfops import export

export.save(model, "exported")
print(export.verify("exported"))
"""

from tfops.checks.report import Report, VerificationError
from tfops.export.fake_arguments import fake_arguments
from tfops.export.saving import save
from tfops.export.specialization import specialize
from tfops.export.translation import to_runtime
from tfops.export.verification import verify

__all__ = [
    "Report",
    "VerificationError",
    "fake_arguments",
    "save",
    "specialize",
    "to_runtime",
    "verify",
]
