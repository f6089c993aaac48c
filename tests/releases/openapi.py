"""The ways in which one OpenAPI document fails a client that was written against another."""

_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")


def breaks(old, new):
    return list(_Comparison(old, new).routes())


def _choices(document, schema):
    """A schema's alternatives by type, with references followed."""
    if "$ref" in schema:
        return _choices(document, document["components"]["schemas"][schema["$ref"].split("/")[-1]])
    if isinstance(schema.get("type"), list):
        return {kind: schema | {"type": kind} for kind in schema["type"]}
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        return {kind: it for each in alternatives for kind, it in _choices(document, each).items()}
    # Events are all objects, and are told apart by their `type`.
    tag = schema.get("properties", {}).get("type", {})
    if names := [tag["const"]] if "const" in tag else tag.get("enum"):
        return {f"object {name}": schema for name in names}
    if "const" in schema:
        schema = schema | {"enum": [schema["const"]]}
    return {schema.get("type", "string" if "enum" in schema else "any"): schema}


def _parameters(operation):
    return {f"{it['in']} {it['name']}": it for it in operation.get("parameters", ())}


class _Comparison:
    def __init__(self, old, new):
        self._old, self._new = old, new

    def routes(self):
        for path, methods in self._old["paths"].items():
            for method, old in methods.items():
                where = f"{method.upper()} {path}"
                if (new := self._new["paths"].get(path, {}).get(method)) is None:
                    yield f"{where} is gone"
                else:
                    yield from self._request(where, old, new)
                    yield from self._responses(where, old["responses"], new["responses"])

    def _request(self, where, old, new):
        before, now = (_parameters(it) | {"body": it.get("requestBody", {})} for it in (old, new))
        for name, it in now.items():
            if it.get("required") and not before.get(name, {}).get("required"):
                yield f"{where} {name} is now required"
        yield from self._content(f"{where} body", before.pop("body"), now["body"], True)
        for name, it in before.items():
            if name not in now:
                yield f"{where} {name} is gone"
            else:
                yield from self._schema(f"{where} {name}", it["schema"], now[name]["schema"], True)

    def _responses(self, where, old, new):
        for status, it in old.items():
            if status not in new:
                yield f"{where} {status} is gone"
            else:
                yield from self._content(f"{where} {status}", it, new[status], False)

    def _content(self, where, old, new, is_input):
        for kind, it in old.get("content", {}).items():
            if (now := new.get("content", {}).get(kind)) is None:
                yield f"{where} {kind} is gone"
            else:
                yield from self._schema(
                    where, it.get("schema", {}), now.get("schema", {}), is_input
                )

    def _schema(self, where, old, new, is_input):
        """A request may come to take more types, and a response to give fewer."""
        before, now = _choices(self._old, old), _choices(self._new, new)
        narrow, wide = (before, now) if is_input else (now, before)
        if "any" not in wide and narrow.keys() - wide.keys():
            yield f"{where} was {' or '.join(before)} and is {' or '.join(now)}"
        for kind in sorted(before.keys() & now.keys()):
            yield from self._parts(where, before[kind], now[kind], is_input)
            if is_input:
                yield from _narrowings(where, before[kind], now[kind])

    def _parts(self, where, old, new, is_input):
        before, now = set(old.get("required", ())), set(new.get("required", ()))
        for name in sorted(now - before if is_input else before - now):
            if is_input or name in new.get("properties", {}):
                yield f"{where}.{name} is now {'required' if is_input else 'optional'}"
        for name, it in old.get("properties", {}).items():
            if name not in new.get("properties", {}):
                yield f"{where}.{name} is gone"
            else:
                yield from self._schema(f"{where}.{name}", it, new["properties"][name], is_input)
        for part in ("items", "additionalProperties"):
            if isinstance(old.get(part), dict):
                yield from self._schema(f"{where}[]", old[part], new.get(part) or {}, is_input)
        for number, it in enumerate(old.get("prefixItems", ())):
            now = new.get("prefixItems", [])[number : number + 1] or [{}]
            yield from self._schema(f"{where}[{number}]", it, now[0], is_input)


def _narrowings(where, old, new):
    if "enum" in new and ("enum" not in old or set(old["enum"]) - set(new["enum"])):
        yield f"{where} takes fewer values"
    if new.get("pattern") not in (None, old.get("pattern")):
        yield f"{where} has another pattern"
    if "default" in old and new.get("default") != old["default"]:
        yield f"{where} has another default"
    for bound in (*_UPPER_BOUNDS, *_LOWER_BOUNDS):
        sign = 1 if bound in _UPPER_BOUNDS else -1
        if bound in new and (bound not in old or sign * new[bound] < sign * old[bound]):
            yield f"{where} has a tighter {bound}"
