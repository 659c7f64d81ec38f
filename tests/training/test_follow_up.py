"""Times, events and dates as registries keep them."""

from datetime import date, datetime

import pytest
from openpyxl import Workbook

from inference.errors import InputError
from inference.tabular.dates import parse_date
from inference.training.cohorts.cohort import read_cohort
from inference.training.cohorts.columns import read_features
from inference.training.cohorts.outcome import OutcomeQuestion
from tests.training.cohorts import save

EARLY_LATE_LOST_FREE = [1, 0, None, 0]


def table(headings, *rows):
    lines = [f"id;{headings}", *(f"{place};{row}" for place, row in enumerate(rows))]
    return save("\n".join(lines))


def labels(path, **question):
    return [
        member.label
        for member in read_cohort(path, "lymphoma", None, OutcomeQuestion(**question)).members
    ]


@pytest.mark.parametrize(
    "lines",
    [
        ("PFS (months);PFS event", "6,5;1", "30;1", "10;0", "40;0"),
        (
            "PFS_MONTHS;PFS_STATUS",
            "6;1:PROGRESSION",
            "30;1:PROGRESSION",
            "10;0:CENSORED",
            "40;0:CENSORED",
        ),
        ("pfs time [d];PFS event (1=yes, 0=no)", "200;1", "900;1", "300;0", "1200 d;0"),
        (
            "Progression-free survival, years;PFS status",
            "0,5;dead",
            "2,5;PD",
            "0,8;censored",
            "4;no",
        ),
        (
            "Months to relapse;Relapse (yes/no);Follow-up (mo)",
            "6;yes;9",
            "30;yes;40",
            ";no;10",
            ";no;40 months",
        ),
        (
            "Date of PET;Date of progression;Last follow-up",
            *("13/01/2020;01/07/2020;01/01/2021", "13/01/2020;01/07/2022;01/01/2024"),
            *("01/02/2020;;02/01/2021", "01/02/2020;-;01/01/2024"),
        ),
        (
            "Scan date;PFS date;PFS event",
            *(
                "1/13/20;7/1/20;yes",
                "13 Jan 2020;Jul 1, 2022;yes",
                "20200201;2021-01-02;no",
                "43862;45292;no",
            ),
        ),
        (
            "PET date;Relapse date;Last seen",
            "43862;44000;",
            "43862;44800;",
            "43862;;44100",
            "43862;;45292",
        ),
        (
            "Diagnosis date;Progression;Date of death;Last contact",
            *(
                "01.02.2020;01.07.2020;;",
                "01.02.2020;01.07.2022;;",
                "01.02.2020;;01.12.2020;",
                "01.02.2020;;;01.01.2024",
            ),
        ),
    ],
)
def test_each_way_to_keep_follow_up_gives_the_same_outcomes(lines):
    assert labels(table(*lines)) == EARLY_LATE_LOST_FREE


@pytest.mark.parametrize("lost", ["", "0"])
def test_a_label_that_was_worked_out_by_hand_does_not_hide_censoring(lost):
    path = table("label;PFS (months);PFS event", "1;6;1", "0;30;1", f"{lost};10;0", "0;40;0")
    assert labels(path) == EARLY_LATE_LOST_FREE


def test_dates_of_a_workbook(tmp_path):
    book = Workbook()
    book.active.append(["ID", "Scan date", "Progression date", "Last seen"])
    book.active.append(["a", datetime(2020, 2, 1), datetime(2020, 8, 1), None])
    book.save("cohort.xlsx")
    (member,) = read_cohort(tmp_path / "cohort.xlsx", "lymphoma", None, OutcomeQuestion()).members
    assert member.time.months == pytest.approx(182 / 30.4375)


def test_columns_and_codes_of_the_sites_own_can_be_named():
    path = table("T (months);Status", "6;2", "30;2", "10;1", "40;1")
    assert labels(path, time="T (months)", event="Status", positive="2") == EARLY_LATE_LOST_FREE
    with pytest.raises(InputError, match='"2" may or may not be an event'):
        labels(path, time="T (months)", event="Status")


def test_an_unknown_date_of_progression_is_not_taken_for_none():
    path = table(
        "Scan date;Progression date;Last seen",
        *(f"2020-01-01;{one};2024-01-01" for one in ("?", "")),
    )
    assert labels(path) == [0]


@pytest.mark.parametrize(
    ("lines", "question", "message"),
    [
        (("PFS;PFS event", "30;1"), {}, "says whether an event came, but not when"),
        (("PFS;PFS event", "30;1"), {"label": "PFS event"}, "but not when"),
        (("PFS event", "1"), {"label": "PFS event"}, "but not when"),
        (("Time (months);Event", "30;1"), {"label": "Event"}, "but not when"),
        (("Time (months);Event;diagnosis", "30;1;yes"), {}, "--time and --event"),
        (("PFS;PFS event", "30;1"), {"time": "PFS"}, "has no unit"),
        (("PFS (months);Censored", "30;1"), {}, "Name it with --event"),
        (
            ("PFS (months);Censored", "30;1"),
            {"time": "PFS (months)", "event": "Censored"},
            "may or may not",
        ),
        (("PFS (months);PFS status (0=event, 1=censored)", "30;1"), {}, "may or may not"),
        (("TTP (months);Progressed;Follow-up", ";no;36"), {}, '"Follow-up" has no unit'),
        (("PFS (months);PFS event", "900;1"), {}, "over 50 years"),
        (("PFS (months);PFS event", "30 days;1"), {}, "not a number"),
        (("PFS (months);PFS event;label", "30;1;1"), {}, "had no progression or death within"),
        (("Progression date;Last seen", "2020-01-01;"), {}, "no date to count from"),
        (("Scan date;Progression date", "2021-01-01;2020-01-01"), {}, "is before the start"),
        (
            ("Scan date;Progression date", "01/02/2020;03/04/2020"),
            {},
            "may be 2020-03-04 or 2020-04-03",
        ),
        (
            ("Scan date;Progression date", "13/02/2020;02/13/2021", "01/02/2020;03/04/2020"),
            {},
            "may be",
        ),
    ],
)
def test_nothing_is_guessed(lines, question, message):
    with pytest.raises(InputError, match=message):
        labels(table(*lines), **question)


@pytest.mark.parametrize(
    "text", ["2020-03", "March 2020", "3 Mar", "31/02/2020", "2020", "17", "yes"]
)
def test_part_of_a_date_is_no_date(text):
    with pytest.raises(ValueError, match="not a whole date"):
        parse_date(text)


@pytest.mark.parametrize(
    "text", ["03-Feb-20", "3.2.2020", "2020/2/3", "2020-02-03T10:00:00Z", "2020-Feb-03"]
)
def test_dates_that_can_be_read_in_one_way_only(text):
    assert parse_date(text) == date(2020, 2, 3)


def test_trade_names_units_and_stages_as_people_type_them():
    cohort = read_cohort(
        table("Tracer;Stage;TMTV (mL)", "18F-FDG;IVB.;936.9 mL", "Neuraceq®;II;12.5cc"), "lymphoma"
    )
    assert [(m.tracer, m.clinical.stage) for m in cohort.members] == [
        ("fdg", 4),
        ("florbetaben", 2),
    ]
    assert [*read_features(cohort, ["tmtv_ml"]).values()] == [{"tmtv_ml": 936.9}, {"tmtv_ml": 12.5}]
    with pytest.raises(InputError, match="not a number"):
        read_features(read_cohort(table("TMTV (mL)", "0.9 L"), "lymphoma"), ["tmtv_ml"])


@pytest.mark.parametrize(
    ("span", "question", "message"),
    [
        ("PFS", {}, "followed over time. .* with --horizon"),
        ("OS", {"name": "death"}, "followed over time. .* with --horizon"),
        ("OS", {}, 'give --outcome "death" and --horizon'),
        ("PFS", {"name": "death"}, 'Give the columns "OS .months." and "OS event"'),
        (
            "PFS",
            {"name": "death", "horizon_months": 36},
            'no outcome for "death". Give the columns "OS .* --outcome "progression or death"',
        ),
        ("PFS", {"name": "regrowth", "horizon_months": 36}, "Name its columns with --time"),
    ],
)
def test_an_error_names_what_the_question_lacks(span, question, message):
    path = table(f"{span} (months);{span} event", "6;1", "30;0")
    with pytest.raises(InputError, match=message):
        read_cohort(path, "pet", None, OutcomeQuestion(is_own=True, **question))


def test_the_general_recipe_takes_lymphomas_horizon_unless_it_is_asked_something_else():
    path = table("PFS (months);PFS event", "23;1", "25;1", "23;0", "25;0")
    assert labels(path, is_own=True) == EARLY_LATE_LOST_FREE
    path = table("PFS (months);PFS event;outcome", "6;1;0", "30;0;1")
    assert labels(path, is_own=True) == [0, 1]
