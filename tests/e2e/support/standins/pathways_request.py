"""The strictest reading of a Pathways profile request: only the fields known to exist."""

import json

_PREFIX = b"__serialized_plugin_program "
_ANY_KEY = object()
_VALUE = {"boolValue": (bool,), "int64Value": (int, str), "stringValue": (str,)}
_SHAPE = {
    "profileRequest": {
        "traceLocation": (str,),
        "maxNumHosts": (int,),
        "maxDurationSecs": (int, float),
        "xprofTraceOptions": {
            "traceDirectory": (str,),
            "traceSessionName": (str,),
            "hostTraceLevel": (int,),
            "pwTraceOptions": {
                "enablePythonTracer": (bool,),
                "advancedConfiguration": {_ANY_KEY: _VALUE},
            },
        },
    }
}


def parse_program(compile_request, extra_fields=()):
    """Returns the profile request in a CompileRequest, or raises ValueError."""
    program, options = compile_request.program, compile_request.compile_options
    kinds = program.type_name, options.type_name
    if kinds != ("xla::ifrt::PluginProgram", "xla::ifrt::PluginCompileOptions"):
        raise ValueError(f"cannot compile {kinds}")
    if not program.data.startswith(_PREFIX):
        raise ValueError("the program lacks its prefix")
    document = json.loads(program.data.removeprefix(_PREFIX))
    _check(document, _SHAPE, "the program", extra_fields)
    if not document.get("profileRequest", {}).get("traceLocation", "").startswith("gs://"):
        raise ValueError("traceLocation must be in Cloud Storage")
    return document["profileRequest"]


def _check(value, shape, name, extra_fields):
    if type(value) not in ((dict,) if isinstance(shape, dict) else shape):
        raise ValueError(f"{name} has the wrong type")
    if isinstance(shape, dict):
        for key in value.keys() - set(extra_fields):
            if key not in shape and _ANY_KEY not in shape:
                raise ValueError(f"{name} has no field {key}")
            _check(value[key], shape.get(key) or shape[_ANY_KEY], key, extra_fields)
