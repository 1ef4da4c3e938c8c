from alembic import context

import trialalloc

connection = context.config.attributes["connection"]
trialalloc.upgrade_database(connection, create=True)  # it keeps a history of its own
context.configure(
    connection=connection,
    target_metadata=context.config.attributes["metadata"],
    include_name=trialalloc.not_trialalloc,  # or autogenerate would offer to drop its tables
)
context.run_migrations()
