"""The steps that turn the user's inputs into a declaration of every table."""

from dataclasses import replace

from plainfeat.definitions.columns import ID_KINDS
from plainfeat.definitions.nodes import TableSpec
from plainfeat.definitions.wording.words import name_words
from plainfeat.engine.snapshots import AT
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.lexicon import SUBJECT_WORDS, is_id_name
from plainfeat.inference.inputs import UserInputs
from plainfeat.inference.labels.log_rows import keys_and_times
from plainfeat.inference.schema.column_types import kind_of, time_columns, with_column_types, with_keys_as_ids
from plainfeat.inference.schema.known_times import with_known_times, with_version_ends
from plainfeat.inference.schema.references import key_frame
from plainfeat.inference.schema.roles import with_role_names, with_roles
from plainfeat.inference.schema.schema import Schema


def read_schema(inputs: UserInputs) -> Schema:
    schema = link_tables(inputs)
    schema.raise_if_ambiguous()
    return date_tables(inputs, schema)


def link_tables(inputs: UserInputs) -> Schema:
    """Infer how the tables join. The first few records of each table are enough for this."""
    # If the prediction rows are to be generated from a log, the schema is needed first. So that log's keys and times
    # stand in for the prediction rows here.
    rows = keys_and_times(inputs.database, inputs.rows) if isinstance(inputs.rows, TableSpec) else inputs.rows
    schema = Schema(rows, AT if inputs.log else inputs.time, inputs.named_entity, inputs.columns, inputs.declared)
    schema = replace(schema, unused=inputs.unread)
    for step in (with_column_types, _with_prediction_time, with_roles, with_role_names):
        schema = step(inputs, schema)
    return schema


def date_tables(inputs: UserInputs, schema: Schema) -> Schema:
    """Infer the entity key, and when each table's records become available. This needs complete entity histories."""
    inputs.database.sources.declare(schema.tables)
    for step in (_with_entity, with_keys_as_ids, with_known_times, with_version_ends):
        schema = step(inputs, schema)
    return schema


def _with_prediction_time(inputs: UserInputs, schema: Schema) -> Schema:
    """Choose the main table's prediction time column, if the user named none and one is needed.

    It is needed if there is a horizon, a label delay or another table with times. A column named "at" is preferred.
    Otherwise the main table must have only one time column.
    """
    is_needed = bool(inputs.horizon or inputs.label_delay)
    is_needed |= any(spec.time is not None and not spec.is_untimed for spec in inputs.declared)
    if schema.time is not None or not (is_needed or inputs.undeclared):
        return schema
    rows, found = schema.rows, time_columns(schema.rows, schema.columns)
    if AT in found or (is_needed and rows.has(AT)):
        return replace(schema, time=AT)
    if not is_needed and not any(time_columns(inputs.database.table(n), schema.columns) for n in inputs.undeclared):
        return schema
    if len(found) > 1 or (is_needed and not found):
        choices = f": {', '.join(map(repr, found))}" if found else ""
        raise PlainfeatError(f"Name the column of {rows.label} that holds the prediction time, as time{choices}.")
    return replace(schema, time=found[0] if found else None)


def _with_entity(inputs: UserInputs, schema: Schema) -> Schema:
    """Infer the main table's entity key, unless the user named it.

    Choose the join key with the most distinct values. If no log is joined, use an id column whose values repeat.
    """
    if schema.entity:
        return schema
    rows = schema.rows
    keys = [spec.on for spec in schema.tables if spec.role != "lookup" and all(map(rows.has, spec.on))]
    if not keys:
        others = (name for name in rows.names if name != inputs.target_column)
        named = (name for name in others if is_id_name(name) and SUBJECT_WORDS.intersection(name_words(name)))
        ids = (name for name in named if kind_of(rows, name, schema.columns) in ID_KINDS)
        keys = [(name,) for name in ids if rows.key(name).drop_nulls().is_duplicated().any()]
    entity = max(keys, key=lambda on: key_frame(rows, on).n_unique() if on else 0, default=())
    return replace(schema, entity=entity)
