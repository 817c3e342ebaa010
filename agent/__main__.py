from offnorm.agent.cli.main import main

main()
