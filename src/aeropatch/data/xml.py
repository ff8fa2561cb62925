"""XML files, read without expanding entities or following links."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from aeropatch.data import limits
from aeropatch.data.text import reading
from aeropatch.errors import InputError


def read_xml(path: Path) -> Element:
    """The root element."""
    with reading(path, limits.MAX_XML_BYTES):
        content = path.read_bytes()
    elements = content.count(b"<") - content.count(b"</")
    limits.require_at_most(
        elements, limits.MAX_XML_ELEMENTS, "XML elements", path, "Split it into several files."
    )
    try:
        # Editors leave blank lines above the declaration, which XML forbids.
        return ElementTree.fromstring(content.lstrip())
    except DefusedXmlException as error:
        raise InputError(f"{path} declares XML entities. Remove its DOCTYPE.") from error
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(
            f"{path} is not valid XML: {error}. Correct it, and save it as UTF-8."
        ) from error
