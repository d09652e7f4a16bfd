"""The API's reference, drawn from its OpenAPI document with no script from elsewhere."""

from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from dupwatch.web.api import ERRORS
from dupwatch.web.rendering import render

router = APIRouter()


@router.get("/docs")
def show(request: Request, collection: str | None = None) -> Response:
    request.state.collection = collection
    return render(
        request,
        "reference.html",
        document=request.app.openapi(),
        type_name=_type_name,
        errors=ERRORS,
        address=request.base_url,
    )


def _type_name(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(map(_type_name, schema["anyOf"]))
    if "enum" in schema:
        return " | ".join(schema["enum"])
    if "items" in schema:
        return f"list of {_type_name(schema['items'])}"
    return schema.get("format") or schema.get("type", "any")
