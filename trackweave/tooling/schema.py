"""A JSON Schema of recipes that covers the installed plugins, so that editors complete and check them."""

from collections import defaultdict
from typing import Any

from trackweave.core.recipe.merge import FORMAT_VERSION, named_kinds
from trackweave.core.recipe.resolve import Options
from trackweave.core.runtime.parameters import parameter_model
from trackweave.core.runtime.registry import Entry, kinds
from trackweave.tooling import catalogue

Schema = dict[str, Any]


def _wiring() -> Schema:
    return {
        "kind": {"enum": named_kinds(), "description": "Its kind, where the plugin's name is found in several."},
        "inputs": {
            "type": "object",
            "propertyNames": {"enum": named_kinds()},
            "description": "For a kind that several stages give, the one to read.",
        },
        "before": {"type": "string", "description": "Move it before this stage."},
        "after": {"type": "string", "description": "Move it after this stage."},
    }


def recipe_schema() -> Schema:
    """The schema, in draft 7, which editors support best. Broken plugins are left out."""
    entries = [entry for entry in catalogue.entries_of() if entry.kind in kinds() and not catalogue.fault_of(entry)]
    plugins = {entry: _plugin(entry) for entry in entries}

    def choice_among(*among: str) -> Schema:
        return _choice({entry: plugin for entry, plugin in plugins.items() if entry.kind in among}, "cost" in among)

    recipes = [catalogue.name_of(entry) for entry in catalogue.entries_of("recipe")]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "trackweave recipe",
        "type": "object",
        "additionalProperties": False,
        "properties": {
            "version": {"const": FORMAT_VERSION, "description": "The recipe format."},
            **Options.model_json_schema()["properties"],
            "extends": {
                "anyOf": [{"enum": recipes}, {"type": "string"}],
                "description": "The recipe to start from: a name, or a path relative to this file.",
            },
            "stages": {
                "type": "object",
                "properties": {kind: choice_among(kind) for kind in named_kinds()},
                "additionalProperties": choice_among(*named_kinds()),
            },
        },
        "definitions": {"cost": choice_among("cost"), **{_key(entry): plugin for entry, plugin in plugins.items()}},
    }


def _key(entry: Entry) -> str:
    return f"{entry.kind}.{catalogue.name_of(entry).replace('/', '.')}"


def _pointer(entry: Entry) -> str:
    return f"#/definitions/{_key(entry)}"


def _plugin(entry: Entry) -> Schema:
    schema = parameter_model(entry.target).model_json_schema(ref_template=_pointer(entry) + "/$defs/{model}")
    parameters = schema["properties"]
    if "costs" in parameters:
        parameters["costs"]["items"] = {"$ref": "#/definitions/cost"}
    for parameter in parameters.values():
        if parameter.get("type") == "array":  # a list may be typed as one item, or as `a,b`
            parameter["type"] = ["array", "string", "number"]
    parameters |= {"use": {}} | ({} if entry.kind == "cost" else _wiring())
    return schema


def _choice(plugins: dict[Entry, Schema], is_cost: bool) -> Schema:
    """One of these plugins: its name alone, or `use` with its parameters."""
    named, declaring = defaultdict(list), defaultdict(list)
    for entry, plugin in plugins.items():
        named[catalogue.name_of(entry)].append(entry)
        for parameter in plugin["properties"]:
            declaring[parameter].append({"$ref": f"{_pointer(entry)}/properties/{parameter}"})
    names = [{"const": name, "description": catalogue.summary_of(entries[0])} for name, entries in named.items()]
    use = {"anyOf": names if is_cost else [*names, {"enum": ["none", None, False], "description": "Remove the stage."}]}
    rules: list[Schema] = [
        {
            "if": {"properties": {"use": {"const": name}}, "required": ["use"]},
            "then": {"anyOf": [{"$ref": _pointer(entry)} for entry in entries]},
        }
        for name, entries in named.items()
    ]
    if is_cost:
        rules.append({"required": ["use"]})
    else:  # without `use` the plugin is inherited, and could be any of them
        any_parameter = {name: {"anyOf": sources} for name, sources in declaring.items()}
        rules.append(
            {"if": {"required": ["use"]}, "else": {"properties": any_parameter, "additionalProperties": False}}
        )
    return {"if": {"type": "object"}, "then": {"properties": {"use": use}, "allOf": rules}, "else": use}
