"""XML files, read without expanding entities or following links."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from aeropatch.data import limits
from aeropatch.errors import InputError


def read_xml(path: Path) -> Element:
    """The root element."""
    try:
        limits.require_size(path, limits.MAX_XML_BYTES)
        return ElementTree.fromstring(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except DefusedXmlException as error:
        raise InputError(f"{path} declares XML entities. Remove its DOCTYPE.") from error
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not valid XML: {error}. Export it again.") from error
