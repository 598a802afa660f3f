"""How to reach S3. It is worked out once, by AWS's own library, and handed to both clients: obstore and GDAL."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import certifi

from pipeline.catalogue.secrets import without_secrets

_CA_VARIABLES = "GDAL_CURL_CA_BUNDLE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"


class BadS3Settings(Exception):
    """Its message has the cause and the fix. The caller adds the address."""


class S3Settings:
    def __init__(self) -> None:
        from botocore.session import Session

        self._session = Session()
        with _explained():
            self.region: str = (
                os.environ.get("AWS_REGION") or self._session.get_config_variable("region") or "us-east-1"
            )
            self.endpoint = _endpoint(self._session)  # None for AWS itself.
            self.ca_bundle = _ca_bundle(self._session)
        # Scans may be public while the run is not, so keys that are given by name are still used for the run.
        self.scans_are_public = _is_on("AWS_NO_SIGN_REQUEST")
        self.is_public = self.scans_are_public and not {"AWS_ACCESS_KEY_ID", "AWS_PROFILE"} & set(os.environ)

    @cached_property
    def _credentials(self) -> Any:
        return self._session.get_credentials()

    def keys(self) -> Any:
        """Temporary ones are renewed ten minutes or more before they expire."""
        with _explained():
            if self._credentials is None:
                raise BadS3Settings("no credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
            return self._credentials.get_frozen_credentials()


def s3_settings() -> S3Settings:
    variables = sorted((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
    return _settings_for(tuple(variables), tuple(_bundles_of_other_clients()))


@lru_cache(8)
def _settings_for(*environment: object) -> S3Settings:
    return S3Settings()


def gdal_options(location: str) -> dict[str, str]:
    """For reading this scan. Left to itself, GDAL ignores much of a profile, and then asks AWS for a private file."""
    is_on_s3 = "s3://" in location.lower() or "/vsis3/" in location
    if not is_on_s3 and not location.lower().endswith(".vrt"):  # A local mosaic may name files on S3.
        return {}
    settings = s3_settings()
    options = {"AWS_REGION": settings.region, "AWS_DEFAULT_REGION": settings.region}
    if settings.endpoint:
        parts = urlsplit(settings.endpoint)
        options["AWS_S3_ENDPOINT"] = parts.netloc + parts.path
        options["AWS_HTTPS"] = "YES" if parts.scheme == "https" else "NO"
        options["AWS_VIRTUAL_HOSTING"] = os.environ.get("AWS_VIRTUAL_HOSTING", "FALSE")
    if is_on_s3 and settings.ca_bundle:
        options["GDAL_CURL_CA_BUNDLE"] = str(settings.ca_bundle)
    if is_on_s3 and not settings.scans_are_public:
        keys = settings.keys()
        options["AWS_ACCESS_KEY_ID"], options["AWS_SECRET_ACCESS_KEY"] = keys.access_key, keys.secret_key
        options["AWS_SESSION_TOKEN"] = keys.token or ""
    return options


def _is_on(variable: str, default: str = "no") -> bool:
    return os.environ.get(variable, default).lower() not in ("no", "false", "off", "0", "")


def _endpoint(session: Any) -> str | None:
    """AWS's variables come first, then GDAL's, and then the profile."""
    from botocore.configprovider import ConfiguredEndpointProvider

    url = None
    if not session.get_config_variable("ignore_configured_endpoint_urls"):
        url = ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3").provide()
    is_in_environment = url and url in (os.environ.get("AWS_ENDPOINT_URL_S3"), os.environ.get("AWS_ENDPOINT_URL"))
    if not is_in_environment and (host := os.environ.get("AWS_S3_ENDPOINT")):
        url = host if "://" in host else f"{'https' if _is_on('AWS_HTTPS', 'yes') else 'http'}://{host}"
    if url and not re.fullmatch(r"https?://[\w.\[\]:-]+(/[\w/-]*)?", url):
        raise BadS3Settings(
            "AWS_ENDPOINT_URL, or the profile's endpoint_url, is not an address. Write it like https://host:9000."
        )
    return url.rstrip("/") if url else None


def _ca_bundle(session: Any) -> Path | None:
    """The certificates that the user has told any of the clients to trust."""
    if own := session.get_config_variable("ca_bundle"):
        if not (path := Path(own).expanduser()).is_file():
            raise BadS3Settings(f"{path} is not a file. Correct AWS_CA_BUNDLE, or the profile's ca_bundle.")
        return path.absolute()
    return next((Path(name).absolute() for name in _bundles_of_other_clients() if os.path.isfile(name)), None)


def _bundles_of_other_clients() -> list[str]:
    """Importing rasterio sets GDAL's variable to certifi's bundle, which is not the user's choice."""
    return [name for variable in _CA_VARIABLES if (name := os.environ.get(variable)) and name != certifi.where()]


@contextmanager
def _explained() -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError, OSError, ValueError) as error:  # The last two come from a credential_process.
        raise BadS3Settings(f"{without_secrets(str(error)).rstrip('.')}. Correct the AWS settings.") from None
