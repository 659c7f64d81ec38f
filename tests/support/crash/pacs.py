"""A PACS that goes down, refuses objects, or stores them and never says so."""

from enum import Enum, auto

from dicom_node.demo.pacs import Pacs, free_port


class Mood(Enum):
    """How the PACS treats what it is sent."""

    WELL = auto()
    DOWN = auto()
    BUSY = auto()  # Answers A700.
    REFUSING = auto()  # Answers C211.
    PICKY = auto()  # Answers C211 to structured reports only.
    ABORTING = auto()  # Stores one object, and aborts in place of an answer.


class MoodyPacs:
    """Keeps all that it has stored in `arrivals`, in order, through any outage."""

    def __init__(self):
        self.port, self.arrivals, self.mood, self._server = free_port(), [], Mood.DOWN, None

    def become(self, mood):
        """Change the mood, and start or stop listening if that needs it."""
        if mood is Mood.DOWN and self._server:
            self._server = self._server.__exit__()
        self.mood = mood
        if mood is not Mood.DOWN and not self._server:
            self._server = _Server(self)

    def answer(self, event, dataset):
        """Store an object if the mood allows, and return the C-STORE status."""
        mood = self.mood
        if mood in (Mood.DOWN, Mood.BUSY):
            return 0xA700
        if mood is Mood.REFUSING or (mood is Mood.PICKY and dataset.Modality == "SR"):
            return 0xC211
        self.arrivals.append(dataset)
        if mood is Mood.ABORTING:
            event.assoc.abort()
        return 0


class _Server(Pacs):
    def __init__(self, archive):
        self._archive = archive
        super().__init__(archive.port)

    def _on_store(self, event):
        return self._archive.answer(event, event.dataset)
