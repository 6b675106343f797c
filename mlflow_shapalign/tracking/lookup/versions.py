"""Find registered versions, in a number of requests that does not grow with the registry."""

import json
from collections.abc import Iterator
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from mlflow_shapalign.tracking.compat.stores import filters_versions
from mlflow_shapalign.tracking.compat.transport import is_refusal, unless_missing
from mlflow_shapalign.tracking.lookup.paths import ANALYSIS_TAG, STATUS_TAG
from mlflow_shapalign.tracking.lookup.search import quoted
from mlflow_shapalign.tracking.lookup.uris import ModelRef, model_id_of, of_version, version_uri

LOOK_BACK = 5  # versions, where the registry cannot search for an analysed one

_LINKS_TAG = "mlflow.modelVersions"  # `register_model` lists a logged model's versions in it


def versions_of(ref: ModelRef, tags: dict[str, str], client: MlflowClient) -> list[Any]:
    """The registered versions of the model with these tags, and their copies."""
    found = _searched(ref, tags, client) if filters_versions(client) else _linked(ref, tags, client)
    if ref.version and ref.uri not in found:
        found[ref.uri] = client.get_model_version(ref.registered_name, ref.version)
    return list(found.values())


def before(name: str, number: int, client: MlflowClient) -> Iterator[Any]:
    """The earlier versions that may have an analysis, newest first.

    The very last one needs no tags, as it may have been registered without the hook.
    """
    searchable = filters_versions(client) and quoted(name)
    unseen = max(number - (1 if searchable else LOOK_BACK), 1)
    for earlier in range(number - 1, unseen - 1, -1):
        if version := unless_missing(client.get_model_version, name, str(earlier)):
            yield version
    if searchable and unseen > 1:
        analysed = f"version_number < {unseen} AND tags.{STATUS_TAG} = 'complete'"
        yield from _search(
            f"name = {quoted(name)} AND {analysed}",
            client,
            max_results=LOOK_BACK,
            order_by=["version_number DESC"],
        )


def _searched(ref: ModelRef, tags: dict[str, str], client: MlflowClient) -> dict[str, Any]:
    found = []
    if ref.model_id:  # its id is in its URI, and in its location
        found += _search(f"source_path LIKE '%{ref.model_id}%'", client)
    elif ref.run_id:  # MLflow 2 registered a model by its location among the run's artifacts
        of_run = _search(f"run_id = '{ref.run_id}'", client)
        found += [one for one in of_run if one.source.endswith(f"/artifacts/{ref.name}")]
    if ref.run_id and (source := quoted(f"runs:/{ref.run_id}/{ref.name}")):
        by_run = _search(f"source_path = {source}", client)
        # That URI stands for the run's last model of this name.
        found += by_run if by_run and of_version(by_run[0], client).key == ref.key else []
    if analysis := quoted(tags.get(ANALYSIS_TAG, "")):  # such as the copy of a deleted version
        tagged = _search(f"tags.{ANALYSIS_TAG} = {analysis}", client)
        found += [one for one in tagged if model_id_of(one) in (None, ref.model_id)]
    return _with_copies({version_uri(one): one for one in found}, client)


def _with_copies(found: dict[str, Any], client: MlflowClient) -> dict[str, Any]:
    """Add the versions that have one of these as their source. Each name takes one search."""
    searched: set[str] = set()
    copies = []
    while names := {version.name for version in found.values()} - searched:
        searched |= names
        for pattern in filter(None, (quoted(f"models:/{name}/%") for name in names)):
            copies += _search(f"source_path LIKE {pattern}", client)
        for copy in sorted(copies, key=lambda version: version.creation_timestamp):
            if copy.source in found:
                found[version_uri(copy)] = copy
    return found


def _linked(ref: ModelRef, tags: dict[str, str], client: MlflowClient) -> dict[str, Any]:
    links = {
        (link["name"], str(link["version"])) for link in json.loads(tags.get(_LINKS_TAG, "[]"))
    }
    found = {}
    for link in links:
        try:
            version = client.get_model_version(*link)
        except MlflowException as error:
            if not is_refusal(error):
                raise
            continue
        # A link does not say which registry it is for, so this may be a namesake.
        if model_id_of(version) == ref.model_id:
            found[version_uri(version)] = version
    return found


def _search(condition: str, client: MlflowClient, **options: Any) -> list[Any]:
    try:
        return list(client.search_model_versions(condition, **options))
    except MlflowException as error:
        if not is_refusal(error):
            raise
        return []
