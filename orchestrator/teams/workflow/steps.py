"""A workflow's step: restore the inputs, call the function, and store what it returns."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from orchestrator.agents import tool_results
from orchestrator.agents.context import site_for
from orchestrator.agents.functions import call_bound
from orchestrator.core import files, jsontext
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.errors import StepError
from orchestrator.core.events import start_of
from orchestrator.core.step import Step
from orchestrator.teams.workflow import parameters
from orchestrator.teams.workflow.definition import INVALID_INPUT, Workflow
from orchestrator.teams.workflow.events import RunFunction, WorkflowReturned


def perform(workflow: Workflow, job: RunFunction, step: Step) -> WorkflowReturned:
    function, start = step.resolve(workflow.function), start_of(step.log)
    inputs = jsontext.plain(workflow.inputs_with_defaults(start.inputs, start.task))
    site = replace(
        site_for(step, workflow, Agent(job.agent)), inputs=inputs, asks_with_history=True
    )
    bound = inspect.signature(function).bind_partial()
    with files.reading(step.file):
        for name, parameter in parameters.parameters_of(function).items():
            bound.arguments[name] = _argument(parameter, inputs, workflow)
    if ctx := site.context_for(function):
        bound.arguments["ctx"] = ctx
    elif workflow.deps:  # they may only set something up around the function
        step.deps_at(site)
    returned = call_bound(site, function, bound)
    with files.collecting() as found, files.reading(step.file):
        output = _output(workflow, function, returned)
    step.keep_files(found)
    return WorkflowReturned(output=output)


def _argument(
    parameter: parameters.Parameter, inputs: Mapping[str, Any], workflow: Workflow
) -> Any:
    """The argument for a parameter as it is today, which may be newer than the run.

    An input that the function no longer names is still in `ctx.inputs`.
    """
    name = parameter.declared.name
    try:
        if name in inputs:
            return parameter.restore(inputs[name])
        if parameter.declared.required:
            raise ValueError("the run has no such input")
    except ValueError as error:
        message = (
            f"{workflow.name} can't be given its parameter {name!r}: {error}. If the function has "
            "changed, have it take this run's inputs too, and resume. Else start a new run."
        )
        raise StepError(message, code=INVALID_INPUT, retry=False) from error
    return parameter.default


def _output(workflow: Workflow, function: Callable[..., Any], returned: Any) -> Any:
    annotation = tool_results.declared(function)
    try:
        data = parameters.written(annotation, returned)
        if annotation is not None and annotation.schema is not None:
            parameters.read(annotation, data)
    except ValueError as error:
        declared = f"as {parameters.type_name(annotation.hint)}" if annotation else "without a type"
        message = (
            f"the output of {workflow.name} would not come back {declared} ({error}). Return JSON "
            "data, or annotate the return with its exact type, such as `-> Decimal` or "
            "`-> dict[int, Order]`. Then resume: no finished call is made again."
        )
        raise StepError(message, code="INVALID_REPLY", retry=False) from error
    return data
