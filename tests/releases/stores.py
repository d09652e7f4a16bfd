"""What went into the released stores, and how their views are read."""

import json
from pathlib import Path

import sqlalchemy as sa

FOLDER = Path(__file__).parent
VIEWS = (
    "flagged_duplicates",
    "possible_duplicates",
    "duplicate_clusters",
    "cluster_changes",
    "model_versions",
    "runs",
    "rejected_rows",
)
FILES = {
    "shops.csv": """id,scope,title,body
s1,north,Parcel is late,My parcel has not arrived after a week.
s2,north,Parcel is late,My parcel has not arrived after a week!
s3,south,Parcel is late,My parcel has not arrived after a week.
s4,south,Wrong size,The boots are too small.
,south,A row with no id,It is rejected.
""",
    "tonight.csv": "id,scope,title,body\ns5,south,Wrong size,The boots are too small!\n",
    "export-2027-01-03.csv": """text
How do I reset my password?
How can I reset my password?
Where can I download an invoice?
Is there a dark theme?
""",
    "us/tickets.csv": "id,text\nus1,The invoice shows no sales tax\nus2,The map is blank\nus3,Export stops\n",
    "eu/tickets.csv": "id,text\neu1,The cookie notice covers the menu\neu2,Prices show no VAT\n",
}
PAIRS = """question1,question2
How do I restore a deleted file?,"I deleted a file by accident, how can I restore it?"
Why is sync so slow?,Why does syncing take so long?
How much is the plan for 10 users?,How much is the plan for 100 users?
How can I reset my password?,Which trees grow best in clay?
"""


def read_views(url):
    """Each view's rows, as JSON holds them."""
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with engine.connect() as conn:
        if conn.dialect.name == "postgresql":
            conn.exec_driver_sql("SET TIME ZONE 'UTC'")
        views = {view: [row._asdict() for row in conn.execute(sa.text(f"SELECT * FROM {view}"))] for view in VIEWS}
    return json.loads(json.dumps(views, default=str))
