import pptx
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from tests.support.documents import extract_lines, serialize_document

BOUNDS = (0, 0, 3_000_000, 2_000_000)


def test_slides_are_read_with_groups_tables_charts_and_notes():
    presentation = pptx.Presentation()
    first_slide = presentation.slides.add_slide(presentation.slide_layouts[1])
    first_slide.shapes.title.text = "Budget"
    first_slide.placeholders[1].text = "Travel\nTrains"
    first_slide.placeholders[1].text_frame.paragraphs[1].level = 1
    first_slide.shapes.add_group_shape().shapes.add_group_shape().shapes.add_textbox(*BOUNDS).text = "Grouped"
    first_slide.notes_slide.notes_text_frame.text = "Pause here"
    second_slide = presentation.slides.add_slide(presentation.slide_layouts[6])
    second_slide.element.set("show", "0")
    table = second_slide.shapes.add_table(1, 2, *BOUNDS).table
    table.cell(0, 0).text = "Hotel"
    table.cell(0, 1).text = "240"
    chart_data = CategoryChartData(number_format="0%")
    chart_data.categories = ["Q1", "Q2"]
    chart_data.add_series("Margin", [0.25, 0.4])
    second_slide.shapes.add_chart(XL_CHART_TYPE.PIE, *BOUNDS, chart_data)
    assert extract_lines(serialize_document(presentation)) == [
        *("[Slide 1]", "Budget", "- Travel", "  - Trains", "Grouped", "[Speaker notes: Pause here]"),
        *("[Slide 2, hidden]", "Hotel | 240", "[Chart: Margin: Q1 = 25%; Q2 = 40%]"),
    ]
