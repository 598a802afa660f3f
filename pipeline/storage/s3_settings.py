"""Which S3 server the environment names. AWS's variable and GDAL's both serve for scans and for runs."""

import os
from urllib.parse import urlsplit


def is_on(variable: str, default: str = "no") -> bool:
    return os.environ.get(variable, default).lower() not in ("no", "false", "off", "0", "")


def s3_endpoint() -> str | None:
    """None for AWS itself."""
    if url := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        return url.rstrip("/")
    if (host := os.environ.get("AWS_S3_ENDPOINT")) and "://" not in host:
        return f"{'https' if is_on('AWS_HTTPS', 'yes') else 'http'}://{host}"
    return host or None


def gdal_options() -> dict[str, str]:
    if os.environ.get("AWS_S3_ENDPOINT") or not (url := s3_endpoint()):
        return {}
    parts = urlsplit(url)
    secure = "YES" if parts.scheme == "https" else "NO"
    return {"AWS_S3_ENDPOINT": parts.netloc + parts.path, "AWS_HTTPS": secure, "AWS_VIRTUAL_HOSTING": "FALSE"}
